"""Who gets in, and what a rotation does."""

import shutil

import grpc
import pytest

from tests.certificates import Authority
from tests.e2e.calls import failure, health, reflection, unary
from tests.harness import Server, cli, wait_for


def names(server, *flags):
    return cli("--server", server.address, *flags, "names", "N", "*")


def is_refused(server, *flags):
    """A failed handshake is tried again until the timeout."""
    return names(server, "--timeout=1", *flags).returncode == 3


def identity(pair):
    return "--tls-cert", pair[0], "--tls-key", pair[1]


def test_mutual_tls_admits_only_its_own_clients(tmp_path):
    ours, theirs = Authority(tmp_path, "ours"), Authority(tmp_path, "theirs")
    flags = (
        *identity(ours.issue("server")),
        "--tls-client-ca",
        ours.certificate,
        "--probe-listen=127.0.0.1:0",
    )
    with Server(*flags) as server:
        trust = ("--tls-ca", ours.certificate)
        assert names(server, *trust, *identity(ours.issue("client"))).stdout == "N\n"
        assert is_refused(server, *trust)
        assert is_refused(server, *trust, *identity(theirs.issue("client")))
        assert is_refused(server, "--tls-ca", theirs.certificate, *identity(ours.issue("other")))
        assert is_refused(server)
        assert server.metric("grpc_server_started_total") == 1

        probes = grpc.insecure_channel(server.probe_address)
        assert health(probes)
        assert failure(unary(probes, "UnifyNames"), b"")[0] == "UNIMPLEMENTED"
        assert failure(list, reflection(probes)(iter([b"\x3a\x00"])))[0] == "UNIMPLEMENTED"


@pytest.mark.parametrize("damage", ["other key", "half written", "missing"])
def test_a_broken_rotation_keeps_the_last_good_pair(tmp_path, damage):
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    live, fresh = old.issue("server"), new.issue("server")
    with Server(*identity(live), "--tls-reload-interval=0.05") as server:
        if damage == "other key":
            shutil.copy(fresh[1], live[1])
        elif damage == "half written":
            live[0].write_text(live[0].read_text() + fresh[0].read_text()[:200])
        else:
            live[0].unlink()
        wait_for(lambda: server.metric("meshplan_tls_reload_failing"), "the failed reload")
        assert names(server, "--tls-ca", old.certificate).returncode == 0

        for source, target in zip(fresh, live, strict=True):
            shutil.copy(source, target)
        wait_for(lambda: server.events("tls_reloaded"), "the reload")
        assert names(server, "--tls-ca", new.certificate).returncode == 0
        assert is_refused(server, "--tls-ca", old.certificate)


def test_the_server_does_not_start_on_a_broken_pair(tmp_path):
    authority = Authority(tmp_path, "ours")
    with pytest.raises(RuntimeError, match="does not belong"):
        Server(*identity((authority.certificate, authority.issue("server")[1])))
