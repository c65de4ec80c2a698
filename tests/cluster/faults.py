"""What can go wrong. Each fault strikes, and returns when it is time for all to be mended."""

import dataclasses
import time
from collections.abc import Callable

from harness import wait_until
from parts import Node, Replica
from rig import Cluster


@dataclasses.dataclass
class Scene:
    cluster: Cluster
    replica: Replica  # The owner of some of the sandboxes that are in mid-operation,
    node: Node  # and the host of one.

    def briefly(self):
        """As 15 s are to the default lease: far from what freezes a node."""
        time.sleep(self.cluster.lease / 6)

    def until_taken_over(self):
        wait_until(lambda: not {None, self.replica} & {*self.cluster.owners().values()}, "its shards move")
        self.briefly()

    def until_lost(self):
        """And on, while clients restore their sandboxes elsewhere."""
        self.cluster.wait_for_health(self.node, "lost")
        time.sleep(10)

    def past_the_lease(self):
        time.sleep(self.cluster.lease * 1.2)

    def until_drained(self):
        wait_until(lambda: self.cluster.listed(self.node)["sandboxes"] == 0, "it is drained")
        self.cluster.set_mode(self.node, "open")


@dataclasses.dataclass
class Mishap:
    strike: Callable[[Scene], object]
    lasts: Callable[[Scene], None] = Scene.briefly
    loses_vms: bool = False
    moves_vms: bool = False


def cut_node_from_replicas(scene):
    scene.cluster.cut(scene.node, *scene.cluster.replicas)


def kill_replicas(scene):
    for replica in scene.cluster.replicas:
        replica.kill()


MISHAPS = {
    "replica-killed": Mishap(lambda s: s.replica.kill(), Scene.until_taken_over),
    "replica-stopped": Mishap(lambda s: s.replica.stop(), Scene.until_taken_over),
    "replica-hung": Mishap(lambda s: s.replica.hang(), Scene.until_taken_over),
    "replica-powered-off": Mishap(lambda s: s.replica.power_off(), Scene.until_taken_over),
    "all-replicas-killed": Mishap(kill_replicas),
    "node-killed": Mishap(lambda s: s.node.kill()),
    "node-stopped": Mishap(lambda s: s.node.stop()),
    "node-killed-for-long": Mishap(lambda s: s.node.kill(), Scene.until_lost, loses_vms=True),
    "node-hung-for-long": Mishap(lambda s: s.node.hang(), Scene.until_lost, loses_vms=True),
    "node-rebooted": Mishap(lambda s: s.node.power_off(), loses_vms=True),
    "node-powered-off": Mishap(lambda s: s.node.power_off(), Scene.until_lost, loses_vms=True),
    "node-drained": Mishap(
        lambda s: s.cluster.set_mode(s.node, "draining"), Scene.until_drained, moves_vms=True
    ),
    "database-killed": Mishap(lambda s: s.cluster.database.kill()),
    "database-powered-off": Mishap(lambda s: s.cluster.database.power_off(), Scene.past_the_lease),
    "bucket-killed": Mishap(lambda s: s.cluster.bucket.kill()),
    "cut-replica-from-database": Mishap(
        lambda s: s.cluster.cut(s.replica, s.cluster.database), Scene.until_taken_over
    ),
    "cut-replica-from-replica": Mishap(lambda s: s.cluster.cut(*s.cluster.replicas)),
    "cut-replica-from-node": Mishap(lambda s: s.cluster.cut(s.replica, s.node)),
    "cut-replica-from-all": Mishap(lambda s: s.cluster.cut(s.replica), Scene.until_taken_over),
    "cut-node-from-bucket": Mishap(lambda s: s.cluster.cut(s.node, s.cluster.bucket), Scene.past_the_lease),
    "cut-node-from-all": Mishap(lambda s: s.cluster.cut(s.node)),
    # It still reaches the bucket, where it must commit nothing.
    "cut-node-from-replicas-for-long": Mishap(cut_node_from_replicas, Scene.until_lost, loses_vms=True),
    "cut-database-from-all": Mishap(lambda s: s.cluster.cut(s.cluster.database)),
}
