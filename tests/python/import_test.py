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
