"""List the real training messages that an exported detector suspects: `python -m training.mine WEIGHTS REAL OUT`."""

import argparse
import json
from pathlib import Path

from tqdm import tqdm

from training.real import may_mislead, read_sources
from unsway.bias.builtin import verdicts_from
from unsway.bias.tagger import Tagger
from unsway.bias.verdict import Passage

_SUSPECTED = 0.15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="what training.export wrote")
    parser.add_argument("real", type=Path, help="the folder of real messages")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    tagger, suspected = Tagger(options.weights), []
    for message in tqdm([each for each in read_sources(options.real)[0] if may_mislead(each)], "Mining"):
        verdicts = verdicts_from(Passage(message.text), tagger.tag(message.text), tagger.calibration, _SUSPECTED)
        if any(verdict["confidence"] >= _SUSPECTED for verdict in verdicts):
            suspected.append(message.text)
    options.out.write_text(json.dumps(suspected, indent=1))
    print(f"{len(suspected)} false alarms")


if __name__ == "__main__":
    main()
