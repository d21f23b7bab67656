name: greeting
channels: [conda-forge, nodefaults]
dependencies: [python=3.12, inflection, pytest]
