import { tenantOf } from "../protocol/address.ts";

/** Gives the entry whose turn it is. */
const firstOf = <Key, Value>(map: Map<Key, Value>): [Key, Value] | undefined => map.entries().next().value;

function sendToBack<Line extends { size: number }>(lines: Map<string, Line>, name: string, line: Line): void {
  lines.delete(name);
  if (line.size > 0) lines.set(name, line);
}

/** Tenants take turns, and so do each tenant's agents. One agent's items keep their order. */
export class FairQueue<Item> {
  size = 0;
  readonly #tenants = new Map<string, Map<string, Set<Item>>>();

  /** `agentPath` is `<tenant>.<agent>`. Gives false if the item is there already, or the agent has `most` there. */
  add(agentPath: string, item: Item, most = Number.POSITIVE_INFINITY): boolean {
    const tenant = tenantOf(agentPath);
    const agents = this.#tenants.get(tenant) ?? new Map<string, Set<Item>>();
    const items = agents.get(agentPath) ?? new Set<Item>();
    if (items.has(item) || items.size >= most) return false;
    this.#tenants.set(tenant, agents.set(agentPath, items.add(item)));
    this.size++;
    return true;
  }

  delete(agentPath: string, item: Item): boolean {
    const tenant = tenantOf(agentPath);
    const agents = this.#tenants.get(tenant);
    const items = agents?.get(agentPath);
    if (!agents || !items?.delete(item)) return false;
    if (items.size === 0) agents.delete(agentPath);
    if (agents.size === 0) this.#tenants.delete(tenant);
    this.size--;
    return true;
  }

  shift(): Item | undefined {
    const first = firstOf(this.#tenants);
    if (!first) return undefined;
    const [tenant, agents] = first;
    const [agentPath, items] = firstOf(agents) as [string, Set<Item>];
    const item = items.values().next().value as Item;
    items.delete(item);
    sendToBack(agents, agentPath, items);
    sendToBack(this.#tenants, tenant, agents);
    this.size--;
    return item;
  }
}
