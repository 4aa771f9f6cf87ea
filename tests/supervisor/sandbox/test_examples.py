from support.reference import ROOT
from support.sandboxes import run_program


def example(name, *arguments):
    path = str(ROOT / "docs/examples" / name)
    running = f"runpy.run_path({path!r}, run_name='__main__')"
    return run_program(f"import runpy; sys.argv[1:] = {arguments!r}; {running}").splitlines()


def test_the_formula_column():
    assert example("formula_column.py") == ["tea     12", "cups    15", "sample  0"]
    tea, cups, sample = example("formula_column.py", "while (qty == 3); price / qty")
    assert "#ERROR The code ran for more than 0.25 s" in tea
    assert (cups, "is NaN" in sample) == ("cups    3.75", True)


def test_the_script_that_calls_tools():
    *prompt, logged, error, answer = example("tool_calls.py")
    assert "readonly list: (customer: string) => Promise<api.Order[]>;" in map(str.strip, prompt)
    assert (logged, answer) == ("2 orders", "5200")
    assert "`order_id`" in error
    assert "eval.js:4" in error
