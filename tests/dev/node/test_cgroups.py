from pathlib import Path

from forestay.dev.node.cgroups import Cgroups, mounted_hierarchies, own_cgroups

MOUNTS = """\
24 1 8:1 / / rw - ext4 /dev/sda1 rw
25 24 0:22 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct
26 24 0:23 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
27 24 0:24 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,release_agent=/bin/agent,name=systemd
28 24 0:25 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
29 24 0:26 / /mnt/elsewhere rw - cgroup cgroup rw,pids
"""
MEMBERSHIP = "4:pids:/\n3:cpu,cpuacct:/user.slice\n2:memory:/docker/abc/job\n1:name=systemd:/\n0::/a:b\n"


def test_the_callers_cgroups_are_found_wherever_a_hierarchy_is_mounted():
    hierarchies = mounted_hierarchies(MOUNTS)
    expected = ["cpu,cpuacct/user.slice", "memory/job", "systemd", "unified/a:b"]
    assert own_cgroups(hierarchies, MEMBERSHIP) == [Path("/sys/fs/cgroup", name) for name in expected]
    assert hierarchies[2].options == ["rw", "name=systemd"]


def test_a_damaged_record_removes_no_other_folder(tmp_path):
    (tmp_path / "forestay-dev-1").mkdir()
    (tmp_path / "record").write_text(f'["{tmp_path}/forestay-dev-1"]')
    Cgroups(tmp_path / "record").remove()
    assert (tmp_path / "forestay-dev-1").exists()
