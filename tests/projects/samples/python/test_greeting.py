from greeting import greet


def test_greet():
    assert greet("ada") == "Hello, Ada"
