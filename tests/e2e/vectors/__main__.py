from support.programs import REPOSITORY

from vectors import FILES, render

for name in FILES:
    (REPOSITORY / "spec" / "vectors" / name).write_text(render(name))
