import numpy as np
import pytest
from cough.detector import Classifier
from cough.firmware import load_model

from npucc import ir, npu

torch = pytest.importorskip("torch")

from cough.network import Network  # noqa: E402
from cough.quantized import QuantizedNetwork  # noqa: E402
from cough.training import margins  # noqa: E402


def test_the_integer_network_follows_the_float_one_and_equals_its_export(tmp_path):
    torch.manual_seed(0)
    features = torch.randint(-60, 100, (32, 1, 1, 70)) + torch.randint(-20, 20, (32, 1, 100, 70))
    network = Network()
    with torch.no_grad():
        network.classifier.weight *= 10
        for _ in range(40):  # settles the normalisation's statistics
            network(features.float())
    quantized = QuantizedNetwork(network, features.float())
    windows = features[:, 0].numpy().astype(np.int8)
    assert np.corrcoef(margins(network, windows), margins(quantized, windows))[0, 1] > 0.98

    before = margins(quantized, windows)
    quantized.move_threshold(1.0)
    after = margins(quantized, windows)
    assert float((before - after).mean()) == pytest.approx(1.0, abs=0.1)

    (tmp_path / "model.onnx").write_bytes(quantized.to_onnx())
    graph = load_model(tmp_path / "model.onnx")
    assert np.array_equal(Classifier(graph).margins(windows), (after / quantized.logit_step).round())
    assert sum(op.weights.size for op in graph.ops if isinstance(op, ir.Conv)) == 21_312
    assert sum(op.macs for op in graph.ops) == 734_712
    assert npu.check(graph).ti_form
    assert not graph.warnings


def test_train_goes_from_recordings_to_firmware(script, recordings, tmp_path):
    (tmp_path / "tiny.yaml").write_text(
        "dataset: {dataset_name: tiny, input_data_path: recordings}\n"
        "training: {training_epochs: 8, batch_size: 32, early_stopping: true}",
        encoding="utf-8",
    )
    outcome = script("train.py", "tiny.yaml")
    assert outcome.status == 0, outcome.err
    assert "test clips" in outcome.out
    assert outcome.out.count("AUC 1.000") == 2
    assert (tmp_path / "artifacts/tiny/firmware/model/model.a").is_file()
