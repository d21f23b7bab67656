test_greeting: test_greeting.o greeting.o
	$(CC) -o $@ $^ $$(pkg-config --libs jansson)

.PHONY: test
test: test_greeting
	./test_greeting
