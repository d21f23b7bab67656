import inflection


def greet(name):
    return f"Hello, {inflection.titleize(name)}"
