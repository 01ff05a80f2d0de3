"""Libraries linked into firmware by GNU ld, and run under QEMU."""

import numpy as np

import npucc
from tests.firmware import needs_qemu, run_on_qemu
from tests.models import DEVICE, GOLDEN, MOTOR, vectors

pytestmark = needs_qemu

# As in TI's SDK examples: structs filled by position, and a wait for the flag.
CALL = """
#include "tvmgen_NAME.h"
static const int8_t NAME_input[] = {CODES};
static void call_NAME(void) {
    int8_t result[OUTPUTS];
    struct tvmgen_NAME_inputs inputs = {(void *)NAME_input};
    struct tvmgen_NAME_outputs outputs = {result};
    tvmgen_NAME_run(&inputs, &outputs);
    while (!tvmgen_NAME_finished) {}
    for (unsigned i = 0; i < sizeof result; i++) board_print_int(result[i]);
}
"""


def run_models(folder, models, **options):
    """Asserts that firmware which calls each model once prints their recorded outputs."""
    source, arguments, expected = '#include "board.h"\n', [], []
    for name, model in models.items():
        npucc.compile_model(model, npucc.Settings(DEVICE, name=name, **options), verify=False).write(
            folder / name
        )
        codes, outputs = (np.ravel(vectors(model)[key][0]).tolist() for key in ("int_inputs", "int_outputs"))
        source += (
            CALL.replace("NAME", name)
            .replace("CODES", str(codes)[1:-1])
            .replace("OUTPUTS", str(len(outputs)))
        )
        arguments += [f"-I{name}", f"{name}/model.a"]
        expected += outputs
    source += f"int main(void) {{ TI_NPU_init(); {''.join(f'call_{name}(); ' for name in models)}return 0; }}"
    assert list(map(int, run_on_qemu(folder, {"main.c": source}, *arguments).split())) == expected


def test_the_cough_model_called_as_ti_calls_it(tmp_path):
    run_models(tmp_path, {"default": GOLDEN / "cough_ti" / "model.onnx"})


def test_two_models_link_together(tmp_path):
    run_models(tmp_path, {"motor": MOTOR, "residual": GOLDEN / "ti_resadd" / "model.onnx"})


def test_a_library_built_by_gcc(tmp_path):
    run_models(tmp_path, {"default": MOTOR}, toolchain="gcc")
