import ast
import inspect
from pathlib import Path

import forebay
from forebay import _core


def test_importing_reads_no_option_and_loads_nothing_heavy(run_python):
    result = run_python(
        """
        import os, sys
        import forebay
        assert not {"numpy", "torch", "subprocess"} & set(sys.modules)
        maps = open("/proc/self/maps").read()
        assert "libcuda" not in maps and "libOpenCL" not in maps
        os.environ["FOREBAY_OPTIONS"] = "device=sim:2,sim.devices=3"
        print(forebay.Pool().device)
        """,
        FOREBAY_OPTIONS="no_such_option=1",
    )
    assert (result.stdout, result.stderr) == ("sim:2\n", "")


def public_names(namespace):
    return {name for name in vars(namespace) if not name.startswith("_")}


def test_the_stub_lists_exactly_what_the_extension_has():
    def declared(body):
        names = {node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        names |= {node.target.id for node in body if isinstance(node, ast.AnnAssign)}
        return {name for name in names if not name.startswith("_")}

    stub = ast.parse((Path(forebay.__file__).parent / "_core.pyi").read_text()).body
    assert declared(stub) == public_names(_core)
    for node in stub:
        if isinstance(node, ast.ClassDef):
            assert declared(node.body) == public_names(getattr(_core, node.name)), node.name


def test_everything_public_has_a_docstring():
    things = {name: getattr(module, name) for module in (forebay, forebay.sim) for name in module.__all__}
    for name, kind in list(things.items()):
        if inspect.isclass(kind):
            members = {member: getattr(kind, member) for member in dir(kind) if member[0] != "_"}
            things |= {
                f"{name}.{key}": value
                for key, value in members.items()
                if callable(value) or isinstance(value, property)
            }
    assert [name for name, thing in things.items() if not thing.__doc__] == []
