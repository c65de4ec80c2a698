// Sandboxes and snapshots as trees: a sandbox holds its snapshots, and a snapshot the sandboxes made from it.
import type { Sandbox, Snapshot } from '../api/types';

/** One without its record is only named by another: it has been deleted, or has not been loaded. */
export interface Branch {
  id: string;
  kind: 'sandbox' | 'snapshot';
  sandbox?: Sandbox;
  snapshot?: Snapshot;
  /** Its own, or else that of what named it. */
  time: string;
  parent?: Branch;
  children: Branch[];
}

/** Every branch, by its id. Children are oldest first. */
export function growBranches(sandboxes: Sandbox[], snapshots: Snapshot[]): Map<string, Branch> {
  const branches = new Map<string, Branch>();
  function branch(kind: Branch['kind'], id: string, time: string): Branch {
    const found = branches.get(id) ?? { id, kind, time, children: [] };
    branches.set(id, found);
    return found;
  }

  for (const sandbox of sandboxes) branch('sandbox', sandbox.id, sandbox.created_at).sandbox = sandbox;
  for (const snapshot of snapshots) {
    const parent = branch('sandbox', snapshot.sandbox_id, snapshot.created_at);
    Object.assign(branch('snapshot', snapshot.id, snapshot.created_at), { snapshot, parent });
  }
  for (const { id, parent, created_at } of sandboxes) {
    if (!parent) continue;
    const origin = branch('snapshot', parent.snapshot_id, created_at);
    origin.parent ??= branch('sandbox', parent.sandbox_id, created_at);
    branch('sandbox', id, created_at).parent = origin;
  }

  const byAge = [...branches.values()].sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  for (const each of byAge) each.parent?.children.push(each);
  return branches;
}

export function rootOf(branch: Branch): Branch {
  let root = branch;
  while (root.parent) root = root.parent;
  return root;
}
