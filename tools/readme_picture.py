"""Draw docs/forecast.png from the run of docs/tutorial.md.

python -m tools.readme_picture runs/air
"""

import io
import sys

from PIL import Image

from data_prep.store import open_level
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.reporting.maps import Maps
from fen_dist.reporting.series import time_series
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.report import example_of
from fen_dist.windows.splits import Windows

DAYS_AHEAD = 2


def main(run: str) -> None:
    folder, saved = RunFolder(run), SavedModel.load(run)
    level = open_level(str(folder.settings().data.store), folder.read_json("data.json")["level"])
    example = example_of(saved, Windows.of_split(level, "test", saved.horizon))
    parts = Maps(example).forecast([DAYS_AHEAD], "png")[0], time_series(example, 1, "days")
    top, bottom = (Image.open(io.BytesIO(part)) for part in parts)
    picture = Image.new("RGB", (top.width, top.height + bottom.height))
    picture.paste(top)
    picture.paste(bottom, (0, top.height))
    picture.save("docs/forecast.png", optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
