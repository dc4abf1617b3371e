import subprocess
import sys


def test_the_generated_classes_match_the_proto_file(pytestconfig, tmp_path):
    folder = pytestconfig.rootpath / "storage"
    options = [f"--proto_path={folder}", f"--python_out={tmp_path}", f"--pyi_out={tmp_path}"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, "messages.proto"], check=True)
    for name in ("messages_pb2.py", "messages_pb2.pyi"):
        assert (folder / name).read_text() == (tmp_path / name).read_text(), "run `make generate`"
