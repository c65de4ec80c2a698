"""The rig's own faults are what they claim to be. Otherwise the tests that use them would prove nothing."""

import socket

import pytest
from harness import wait_until

pytestmark = pytest.mark.short


def reach(source, target, port):
    try:
        source.machine.network.call(socket.create_connection, (target.address, port), 2).close()
    except TimeoutError:
        return "silence"
    except OSError as error:
        return type(error).__name__
    return "connected"


def test_a_cut_link_is_silent_and_a_killed_database_keeps_what_it_committed(new_cluster):
    cluster = new_cluster(replicas=2, nodes=0)
    database, (cut_off, other) = cluster.database, cluster.replicas
    for replica in cluster.replicas:
        replica.launch(["sleep", "infinity"])
    database.start()
    database.rows("CREATE TABLE kept AS SELECT 7")

    cluster.cut(cut_off, database)
    assert reach(cut_off, database, 5432) == reach(database, cut_off, 1) == "silence"
    wait_until(lambda: reach(other, database, 5432) == "connected", "the other replica connects")
    cluster.mend()
    wait_until(lambda: reach(cut_off, database, 5432) == "connected", "the link is mended")

    database.kill()
    wait_until(lambda: reach(other, database, 5432) == "ConnectionRefusedError", "its machine refuses")
    database.start()
    database.power_off()
    assert reach(other, database, 5432) in ("silence", "OSError")
    database.start()
    assert database.rows("TABLE kept") == [["7"]]
