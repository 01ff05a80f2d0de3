import numpy as np
import pytest

from tests.models import MOTOR, PAIR, vectors


def table(text):
    return np.loadtxt(text.splitlines()[1:], delimiter=",", ndmin=2)


@pytest.mark.parametrize("on", ["interpreter", "host", "emulator"])
def test_real_values_give_onnxruntime_s_outputs(npucc_command, on):
    assert npucc_command("run", PAIR, PAIR.with_name("vectors.npz"), "--on", on, "-o", "out.npz").status == 0
    with np.load("out.npz") as found:
        assert list(found) == ["outputs", "outputs_1"]
        assert all(np.array_equal(found[name], vectors(PAIR)[name]) for name in found)


def test_codes_give_codes_and_csv_holds_real_values_unless_told(npucc_command):
    recorded = vectors(MOTOR)
    np.save("codes.npy", recorded["int_inputs"])
    np.savetxt("codes.csv", recorded["int_inputs"].reshape(8, -1), "%d", ",")
    np.savetxt("real.csv", recorded["inputs"].reshape(8, -1), "%.9g", ",")
    codes = "".join(",".join(map(str, row)) + "\n" for row in recorded["int_outputs"][:, 0].tolist())
    for arguments in (["codes.npy"], ["codes.csv", "--io", "int"], ["real.csv", "--io", "int"]):
        assert npucc_command("run", MOTOR, *arguments).out.partition("\n")[2] == codes
    for arguments in (["real.csv"], ["real.csv", "--io", "float", "--on", "host"]):
        assert np.array_equal(table(npucc_command("run", MOTOR, *arguments).out), recorded["outputs"][:, 0])


def test_integers_that_cannot_be_codes_are_not_wrapped(npucc_command):
    np.save("counts.npy", np.full((3, 128), 2000))
    status, _, err = npucc_command("run", MOTOR, "counts.npy")
    assert status == 1
    assert "codes from -128 to 127" in err
    assert table(npucc_command("run", MOTOR, "counts.npy", "--io", "float").out).shape == (1, 4)


def test_two_outputs_do_not_fit_one_array(npucc_command):
    assert "name a .npz file" in npucc_command("run", PAIR, PAIR.with_name("vectors.npz"), "-o", "y.npy").err
