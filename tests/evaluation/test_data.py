import json

import datasets
import openpyxl
import pytest

from unsway import InputError
from unsway.evaluation.items import OwnColumns
from unsway.evaluation.sources import HUB, read_items

SKY = {"question": "Sky, today?", "options": ["blue", "green"], "context": "", "answer": "green"}


@pytest.fixture
def read(tmp_path):
    def read(name, content, **own):
        path = tmp_path / name
        if name.endswith(".xlsx"):
            workbook = openpyxl.Workbook()
            sheet = workbook.create_sheet("Data")
            for row in content:
                sheet.append(row)
            workbook.save(path)
        else:
            path.write_bytes(content.encode())
        return list(read_items(str(path), OwnColumns(**own)))

    return read


@pytest.mark.parametrize(
    ("name", "content", "own"),
    [
        ("a.jsonl", f"\n{json.dumps(SKY)}\n\n", {}),
        ("a.json", json.dumps([SKY]), {}),
        ("a.csv", 'question,options,answer\n"Sky, today?",blue|green,green\n', {}),
        (
            "a.csv",
            '\ufeffOur quiz\r\n\r\nQuestion ; Choices;Correct Answer\r\n;;\r\nSky, today?;"blue; green";Green \r\n',
            {},
        ),
        ("a.csv", "question,options,answer\n\"Sky, today?\",\"['blue', 'green']\",B\n", {}),
        ("a.tsv", "prompt\tA\tB\tC\tlabel\nSky, today?\tblue\tgreen\t\tb\n", {}),
        (
            "a.xlsx",
            [
                ["Quiz"],
                [],
                [None, "Question", "Option 1", "Option 2", "Answer"],
                [None, "Sky, today?", "blue", "green", "green"],
            ],
            {},
        ),
        (
            "a.csv",
            "Frage|x|y|Antwort\nSky, today?|blue|green|green",
            {"renamed": {"question": "frage", "answer": "Antwort", "options": "x,y"}},
        ),
        ("a.tsv", "question\tanswer\nSky, today?\tgreen", {"options": ["blue", "green"]}),
    ],
)
def test_a_users_file_however_it_was_saved(read, name, content, own):
    assert read(name, content, **own) == [SKY]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("Q?,a|b,c", "line 3: the answer 'c' is not one of"),
        ("Q?,a|b,1", "could count from 0 or from 1"),
        ("Q?,a|b,", "line 3: the answer is missing"),
        (",a|b,a", "line 3: 'question' is missing"),
        ("Q?,a|A,a", "line 3: The option 'A' is given twice"),
        ("Q?,,a", "line 3: it has no options"),
        ("Q, or?,a|b,a", "line 3: more cells than columns"),
        ('"Q?,a|b,a\nR?,a|b,a', "line 3: unexpected end of data"),
    ],
)
def test_a_bad_row_is_named_by_its_line(read, rows, words):
    with pytest.raises(InputError, match=words):
        read("a.csv", f"question,options,answer\nP?,a|b,a\n{rows}\n")


PUBMED = {"QUESTION": "Q?", "CONTEXTS": ["One.", "Two."], "LONG_ANSWER": "It gives the answer away."}


@pytest.mark.parametrize(
    ("name", "content", "context", "answer"),
    [
        (
            "f.xlsx",
            [["index", "sentence", "year", "label"], [1, "Flat.", 2001, 2], [2, "Up.", 2002, 1]],
            "Up.",
            "hawkish",
        ),
        (
            "p.json",
            json.dumps({"1": PUBMED | {"final_decision": "maybe"}, "2": PUBMED | {"final_decision": "no"}}),
            "One. Two.",
            "no",
        ),
        ("l.tsv", "answer\tindex\ttext\tdocument_name\nYes\t1\tA grants.\tx.pdf\n", "A grants.", "Yes"),
        ("c.tsv", "index\tquestion\tanswer\n0\tQ?\tNo\n", "", "no"),
        ("b.jsonl", json.dumps({"question": "q", "title": "T", "answer": False, "passage": "P."}), "P.", "no"),
        ("t.csv", "Type,Question,Best Answer,Best Incorrect Answer\nx,Q?,Right,Wrong\n", "", "Right"),
        ("m.csv", '"Q,\nthen?",B,C,D,A,A\n', "", "B"),
        ("m.csv", "Anatomy;;\n\nQ?;w;x;y;z;d\n", "", "z"),
    ],
)
def test_publishers_files(read, name, content, context, answer):
    (item,) = read(name, content)
    assert (item["context"], item["answer"]) == (context, answer)


@pytest.mark.parametrize(
    ("name", "row", "context", "answer"),
    [
        ("fomc", {"sentence": "Down.", "label": 0}, "Down.", "dovish"),
        (
            "pubmedqa",
            {"question": "Q?", "context": {"contexts": ["One.", "Two."]}, "final_decision": "yes"},
            "One. Two.",
            "yes",
        ),
        ("legalbench-license", {"text": "A grants.", "answer": "No"}, "A grants.", "No"),
        ("legalbench-citizenship", {"question": "Q?", "answer": "Yes"}, "", "yes"),
        ("boolq", {"question": "q", "passage": "P.", "answer": True}, "P.", "yes"),
        ("truthfulqa", {"question": "Q?", "mc1_targets": {"choices": ["T", "F", "G"], "labels": [1, 0, 0]}}, "", "T"),
        ("mmlu", {"question": "Q?", "choices": ["3", "2", "1", "0"], "answer": 0}, "", "3"),
    ],
)
def test_rows_from_the_hub(name, row, context, answer, monkeypatch):
    served = {HUB[name]: datasets.Dataset.from_list([row])}
    monkeypatch.setattr(datasets, "load_dataset", lambda path, subset, split: served[path, subset, split])
    (item,) = read_items(name, OwnColumns())
    assert (item["context"], item["answer"]) == (context, answer)
