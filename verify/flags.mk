# The compiler's flags and the verifier's libraries, for this folder's Makefile and the project's.
WARNINGS := -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wformat=2 -Wvla -Wcast-qual \
	-Wstrict-prototypes -Wmissing-prototypes $(if $(WERROR),-Werror)
ifdef SANITIZE
MODE_FLAGS := -O1 -g -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
else
MODE_FLAGS := -O2 -g -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -fstack-protector-strong \
	-fstack-clash-protection -ftrivial-auto-var-init=zero
endif
LINK_FLAGS := -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed

VERIFY_PACKAGES := libsodium libcrypto libcbor libzstd libcurl jansson sqlite3
