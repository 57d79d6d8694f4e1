import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { decode } from "../../libs/protocol/codec.ts";
import { STREAMS } from "../../libs/protocol/subjects.ts";

export const addressOf = (agent, session) => `default.${agent}.${Buffer.from(session).toString("base64url")}`;

/** Lends `use` a connection of its own to the fleet's NATS, which another test may have restarted. */
export async function withNats(fleet, use) {
  const { host, username, password } = new URL(fleet.nats.url);
  const connection = await connect({ servers: host, user: username, pass: password });
  try {
    return await use(await jetstreamManager(connection, { timeout: 30_000 }), connection);
  } finally {
    await connection.close();
  }
}

/** Publishes `[address, input]` pairs in one burst. Resolves when all are queued. */
export const publishTasks = (fleet, tasks) =>
  withNats(fleet, (manager) => {
    const stream = manager.jetstream();
    return Promise.all(
      tasks.map(([address, input]) => stream.publish(`dormouse.submit.${address}`, JSON.stringify({ input }))),
    );
  });

/** What the results stream now holds under a subject, for tasks sent over HTTP. */
export const readResultsStream = (fleet, subject) =>
  withNats(fleet, async (manager) => {
    const info = await manager.consumers.add(STREAMS.results, { filter_subject: subject, ack_policy: "none" });
    if (info.num_pending === 0) return [];
    const consumer = manager.jetstream().consumers.getConsumerFromInfo(info);
    const bodies = [];
    for await (const { data } of await consumer.fetch({ max_messages: info.num_pending })) bodies.push(decode(data));
    return bodies;
  });
