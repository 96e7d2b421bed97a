"""Run an example on downloaded data, and keep its text and figures in docs/rendered for the manual.

    python docs/render.py EXAMPLE [FOLDER]

EXAMPLE is a script in docs/examples, such as beetle. FOLDER holds R gllvm's data files; without it they are downloaded.
Each cell of the script, which starts at "# %% name", gives name.txt if it prints and name.png if it draws.
"""

import io
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).parent


def render_cell(code: str, namespace: dict, target: Path) -> None:
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
    if text := printed.getvalue():
        target.with_suffix(".txt").write_text(re.sub(r" +\n", "\n", text), encoding="utf-8")
    if plt.get_fignums():
        picture = io.BytesIO()
        plt.savefig(picture, dpi=100, bbox_inches="tight")
        Image.open(picture).convert("RGB").quantize().save(target.with_suffix(".png"), optimize=True)  # small files
        plt.close("all")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    example = sys.argv.pop(1)  # the example then finds FOLDER where it would if run by itself
    script = (DOCS / "examples" / f"{example}.py").read_text(encoding="utf-8")
    preamble, *cells = re.split(r"^# %% (\w+)$", script, flags=re.MULTILINE)
    namespace: dict = {}
    exec(preamble, namespace)
    for name, code in zip(cells[::2], cells[1::2], strict=True):
        render_cell(code, namespace, DOCS / "rendered" / f"{example}_{name}")
