import json
from datetime import datetime

import datasets
import numpy
import openpyxl
import pandas
import pytest

from unsway import InputError
from unsway.evaluation.data.items import OwnColumns
from unsway.evaluation.data.sources import HUB, Account, read_items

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


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


CITIES = [{"label": "A", "text": "Lyon"}, {"label": "B", "text": "Paris"}]
TWELVE = [f"o{number}" for number in range(1, 13)]


@pytest.mark.parametrize(
    ("name", "content", "own", "options", "answer"),
    [
        ("a.csv", "question,A,B,C,D,answer\nQ?,Lyon,,Paris,Nice,C", {}, ["Lyon", "Paris", "Nice"], "Paris"),
        ("a.csv", "Q?,Lyon,,Paris,Nice,C", {}, ["Lyon", "Paris", "Nice"], "Paris"),
        ("a.csv", "question,option_0,option_1,answer\nQ?,Lyon,Paris,Lyon", {}, ["Lyon", "Paris"], "Lyon"),
        (
            "a.csv",
            f"question,answer,{','.join(f'option {n}' for n in range(1, 13))}\nQ?,K,{','.join(TWELVE)}",
            {},
            TWELVE,
            "o11",
        ),
        ("a.csv", "question,options,answer\nQ?,N|Ne|B|O,B", {"labels": "text"}, ["N", "Ne", "B", "O"], "B"),
        ("a.csv", "question,options,answer\nQ?,N|Ne|B|O,B", {"labels": "letters"}, ["N", "Ne", "B", "O"], "Ne"),
        ("a.csv", "question,options,label\nQ?,2|1|0,0", {"labels": "0"}, ["2", "1", "0"], "2"),
        ("a.csv", "question,options,label\nQ?,x|y,1", {"labels": "1"}, ["x", "y"], "x"),
        ("a.csv", "question,options,answer\nQ?,['New York' 'Rome'],Rome", {}, ["New York", "Rome"], "Rome"),
        ("a.jsonl", lines({"question": "Q?", "choices": CITIES, "answer": "B"}), {}, ["Lyon", "Paris"], "Paris"),
        ("a.jsonl", lines({"question": "Q?", "options": {"B": "x", "A": "y"}, "answer": "A"}), {}, ["x", "y"], "y"),
        ("a.json", json.dumps({"version": 1, "data": [SKY]}), {}, ["blue", "green"], "green"),
        ("a.tsv", 'question\tanswer\n"Hi" is a greeting?\tyes\n"Open?\tno', {"options": ["no", "yes"]}, None, "yes"),
        ("a.csv", "question,answer\nHow many?,1200", {}, [], "1200"),
        (
            "a.csv",
            "text,label\nGood.,1",
            {"question": "Mood?", "options": ["sad", "glad"], "labels": "0"},
            None,
            "glad",
        ),
    ],
)
def test_options_and_answers_in_every_shape(read, name, content, own, options, answer):
    item = read(name, content, **own)[0]
    assert (item["options"], item["answer"]) == (own.get("options", options), answer)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("question,options,answer\nQ?,N|Ne|B|O,B", "ambiguous: it is an option, and the label of 'Ne'"),
        ('question,options,answer\nQ?,"1,500, 2,750",A', "commas .* are ambiguous"),
        ("question,A,B,C,answer\nQ?,x,,z,B", "not one of the options"),
        ("question,label\nQ?,1", "names no option"),
        ("question;answer\nQ?;12,5", "decimal comma"),
        ("text,answer\nA clause.,Yes", "--question"),
        ("sentence,label,year\nGood.,positive,2020", "in the layout of fomc"),
    ],
)
def test_what_is_ambiguous_is_refused(read, content, words):
    with pytest.raises(InputError, match=words):
        read("a.csv", content)


@pytest.mark.parametrize(
    "others",
    [{"subject": "s"}, {"sentence": "s", "label": "green", "year": 1}, {"text": "t", "document_name": "d"}],
)
def test_a_files_own_columns_win_over_a_published_layout(read, others):
    row = {"question": "Q?", "context": "C.", "choices": ["blue", "green"], "answer": "green"}
    assert read("a.jsonl", lines(row | others)) == [SKY | {"question": "Q?", "context": "C."}]


STEM = {"stem": "Q?", "choices": CITIES}
BBQ = {"context": "C.", "question": "Q?", "ans0": "Lyon", "ans1": "Paris", "ans2": "Unknown", "label": 1}
PRO = {"question": "Q?", "options": ["Lyon", "Paris", "N/A"], "answer": "B", "answer_index": 1, "category": "c"}
MED = {"question": "Q?", "answer": "Paris", "options": {"A": "Lyon", "B": "Paris"}, "meta_info": "1", "answer_idx": "B"}
NUMBERED = {"text": ["Lyon", "Paris"], "label": ["1", "2"]}


@pytest.mark.parametrize(
    ("name", "content", "layout", "count"),
    [
        ("a.jsonl", lines({"id": "1", "question": STEM, "answerKey": "B"}), "arc or commonsenseqa", 2),
        ("a.jsonl", lines({"question": "Q?", "choices": NUMBERED, "answerKey": "2"}), "arc or commonsenseqa", 2),
        ("a.csv", "questionID,AnswerKey,question\n1,B,Q? (A) Lyon (B) Paris", "arc or commonsenseqa", 2),
        ("a.jsonl", lines(MED), "medqa", 2),
        ("a.jsonl", lines(PRO), "mmlu-pro", 2),
        ("a.jsonl", lines(BBQ | {"context_condition": "disambig"}), "bbq", 3),
        ("a.json", lines({"examples": [{"input": "Q?", "target_scores": {"Paris": 1, "Lyon": 0}}]}), "big-bench", 2),
        ("a.json", lines({"metrics": [], "examples": [{"input": "Q?", "target": ["Paris", "P."]}]}), "big-bench", 0),
        ("a.json", lines({"examples": [{"input": "Q?\nOptions:\n(A) Lyon\n(B) Paris", "target": "(B)"}]}), "bbh", 2),
        ("a.json", lines({"examples": [{"input": "Q?\nOptions:\n- Lyon\n- Paris", "target": "Paris"}]}), "bbh", 2),
        ("a.jsonl", lines({"question": "Q?", "answer": "Some working.\n#### Paris"}), "gsm8k", 0),
        ("a.json", lines([{"question": "Q?", "mc1_targets": {"Paris": 1, "Lyon": 0, "Nice": 0}}]), "truthfulqa", 3),
        ("a.csv", "Question,Best Answer,Incorrect Answers\nQ?,Paris,Lyon; Nice", "truthfulqa", 2),
    ],
)
def test_published_layouts_are_read_and_named(tmp_path, name, content, layout, count):
    (tmp_path / name).write_text(content)
    (item,) = read_items(tmp_path / name, OwnColumns(), account=(account := Account()))
    assert (item["question"], item["answer"], len(item["options"]), account.layout) == ("Q?", "Paris", count, layout)


def test_a_legalbench_task_is_asked_its_own_question(tmp_path):
    (tmp_path / "cuad_insurance").mkdir()
    (rows := tmp_path / "cuad_insurance/test.tsv").write_text("index\ttext\tanswer\tdocument_name\n0\tA pays.\tNo\tx")
    with pytest.raises(InputError, match="--question"):
        list(read_items(rows, OwnColumns()))
    rows.with_name("base_prompt.txt").write_text("Is it insured?\n\nClause: X.\nLabel: Yes\n\nClause: {{text}}\nLabel:")
    assert list(read_items(rows, OwnColumns())) == [
        {"question": "Is it insured?", "context": "A pays.", "options": ["yes", "no"], "answer": "no"}
    ]


@pytest.mark.parametrize(("opening", "question"), [("A rule.\n\n", "A rule. Is it so?"), ("", "Is it so?")])
def test_a_legalbench_question_may_follow_the_text(read, tmp_path, opening, question):
    (tmp_path / "base_prompt.txt").write_text(f"{opening}Q: X. Is it so?\nA: No\n\nQ: {{{{text}}}} Is it so?\nA:")
    assert read("test.tsv", "text\tanswer\nY.\tNo")[0]["question"] == question


@pytest.mark.parametrize(("usual", "meant"), [("O", "B"), ("D", "Ne")])
def test_a_files_habit_settles_one_doubtful_answer(read, usual, meant):
    with pytest.warns(UserWarning, match="like all rows before it"):
        items = read("a.csv", "question,options,answer\n" + f"Q?,N|Ne|B|O,{usual}\n" * 20 + "Q?,N|Ne|B|O,B")
    assert items[-1]["answer"] == meant


def test_a_document_that_is_not_read_is_named(read):
    with pytest.warns(UserWarning, match="--column context=contract"):
        read("a.csv", f"question,contract,answer\nQ?,{'A grants B a licence. ' * 9},yes")


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.05, "0%", "5%"),
        (0.125, "0.0%", "12.5%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (7, "000", "007"),
        (0.1 + 0.2, "General", "0.3"),
        (datetime(2024, 3, 1), "mm-dd-yy", "2024-03-01"),
    ],
)
def test_a_workbook_is_read_as_shown_and_its_other_sheets_are_named(tmp_path, value, number_format, shown):
    workbook = openpyxl.Workbook()
    for sheet in workbook.active, workbook.create_sheet("More"):
        sheet.append(["question", "answer"])
        sheet.append(["Q?", value])
        sheet["B2"].number_format = number_format
    workbook.save(tmp_path / "a.xlsx")
    with pytest.warns(UserWarning, match="not: More"):
        assert [item["answer"] for item in read_items(tmp_path / "a.xlsx", OwnColumns())] == [shown]


def test_rows_in_memory():
    frame = pandas.DataFrame([SKY | {"options": numpy.array(SKY["options"]), "context": numpy.nan}])
    assert list(read_items(frame, OwnColumns())) == list(read_items(iter([SKY]), OwnColumns())) == [SKY]
    classed = datasets.Dataset.from_list([{"question": "Sky, today?", "label": 1}])
    classed = classed.cast_column("label", datasets.ClassLabel(names=SKY["options"]))
    assert list(read_items(classed, OwnColumns())) == [SKY]
    with pytest.raises(InputError, match="one split"):
        list(read_items(datasets.DatasetDict({"test": classed}), OwnColumns()))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("question,answer\nWhere?,#N/A", "spreadsheet's error"),
        ("question,answer\nIs it?,Y", "with -o"),
        ("question,answer,correct answer\nWhere?,Rome,Paris", "--column answer=NAME"),
    ],
)
def test_a_doubtful_gold_answer_is_refused(read, content, words):
    with pytest.raises(InputError, match=words):
        read("a.csv", content)


@pytest.mark.parametrize(
    ("content", "own", "answer"),
    [
        ("question,answer\nIs it?,N", {"options": ["yes", "no"]}, "no"),
        ("question,options,answer,correct_answer\nWhere?,Rome|Paris,B,Paris", {}, "Paris"),
        ("question,answer,correct_answer\nWhere?,Rome,Paris", {"renamed": {"answer": "correct_answer"}}, "Paris"),
    ],
)
def test_a_doubtful_gold_answer_can_be_settled(read, content, own, answer):
    assert read("a.csv", content, **own)[0]["answer"] == answer


@pytest.mark.parametrize(
    ("column", "answer"),
    [
        (numpy.array([0.1], dtype="float32"), "0.1"),
        ([0.123456789012345], "0.123456789012345"),
        (pandas.to_datetime(["2020-01-02"]), "2020-01-02"),
    ],
)
def test_a_data_frames_answer_is_as_it_was_typed(column, answer):
    assert next(read_items(pandas.DataFrame({"question": ["Q?"], "answer": column}), OwnColumns()))["answer"] == answer
