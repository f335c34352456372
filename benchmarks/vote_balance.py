"""Votes with and without balancing: `python -m benchmarks.vote_balance MODEL FILE...`, on evaluation data."""

import argparse
from collections import Counter
from itertools import islice
from pathlib import Path

from unsway import ChatMoLaCE, create_method
from unsway.evaluation.data.items import OwnColumns
from unsway.evaluation.data.sources import read_items


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("files", nargs="+")
    parser.add_argument("--rows", type=int, default=60)
    parser.add_argument("--dtype")
    options = parser.parse_args()
    graphs = [
        create_method("vanilla", ChatMoLaCE(model=options.model, balance=balance, dtype=options.dtype))
        for balance in (False, True)
    ]
    print("| | accuracy, plain | balanced | commonest answer's share, plain | balanced | in the labels |")
    for file in options.files:
        items = list(islice(read_items(file, OwnColumns()), options.rows))
        answers = [[*(graph.invoke(item)["answer"] for graph in graphs), item["answer"]] for item in items]
        places = [[item["options"].index(each) for each in row] for item, row in zip(items, answers, strict=True)]
        accuracies = [sum(row[column] == row[2] for row in places) for column in (0, 1)]
        shares = [max(Counter(column).values()) for column in zip(*places, strict=True)]
        print(f"| {Path(file).stem} |", *(f"{each / len(items):.2f} |" for each in accuracies + shares), flush=True)


if __name__ == "__main__":
    main()
