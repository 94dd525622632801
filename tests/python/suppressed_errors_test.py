"""forebay.suppressed_errors and the option log_errors."""

import pytest
from programs import run


def test_a_failure_in_a_destructor_is_counted_and_logged(tmp_path):
    program = """
        import forebay
        device = forebay.Device("sim:0")
        stream = forebay.Stream(device)
        assert forebay.suppressed_errors() == 0
        forebay.sim.fail_call(device, 1)
        del stream
        assert forebay.suppressed_errors() == 1
    """
    assert "suppressed an error in" in run(tmp_path, program, FOREBAY_OPTIONS="log_errors=on").stderr


def test_freeing_an_array_from_before_the_plugin_is_no_error(tmp_path):
    pytest.importorskip("numpy")
    program = """
        import numpy, forebay, forebay.numpy
        earlier = numpy.ones(100_000)
        forebay.numpy.install()
        del earlier
        assert forebay.suppressed_errors() == 0
    """
    run(tmp_path, program)


def test_a_failure_in_a_hook_of_a_plugin_is_counted_and_logged(tmp_path):
    program = """
        import forebay
        from forebay import _plugin_core
        _plugin_core.cuda_open(63)
        assert forebay.suppressed_errors() == 1
    """
    logged = run(tmp_path, program, FOREBAY_OPTIONS="log_errors=on").stderr
    assert "suppressed an error in forebay_plugin_cuda_open" in logged
