import pytest

import lmk
from lmk.cli.main import main
from lmk.workflows.runs.run_folder import claim


def test_a_folder_serves_one_run_at_a_time(tmp_path, faces, capsys):
    with claim(tmp_path, overwrite=False):
        with pytest.raises(lmk.LmkError, match="another run is using it"):
            lmk.train(faces, output=tmp_path)
        for command in ["train", "overwrite=true"], ["train", "resume=true"], ["eval", "checkpoint=face68-fast"]:
            assert main([*command, "data=synthetic", f"output={tmp_path}"]) == 1
            assert "another run is using it" in capsys.readouterr().err
    with claim(tmp_path, overwrite=False) as folder:
        assert not list(folder.glob("[!.]*"))
