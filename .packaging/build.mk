# make install    [PREFIX=/usr/local] [DESTDIR=]
# make uninstall  with the same two
# make deb        [DEB_FOLDER=build]
PREFIX ?= /usr/local
DEB_FOLDER ?= $(BUILD)

.PHONY: built install uninstall deb

built:
	@.ci/packages build
	@$(MAKE) $(SUBMAKE) all

# Through the environment, the paths may hold spaces and quotes.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

install: built
	@$(PYTHON) -B .packaging/install.py install $(BUILD)

uninstall:
	@$(PYTHON) -B .packaging/install.py uninstall $(BUILD)

deb: built
	@.ci/packages deb
	@$(PYTHON) -B .packaging/deb.py $(BUILD) $(DEB_FOLDER)
