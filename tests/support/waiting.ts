import { kill } from "../chaos/processes.ts";
import { until } from "./fleet.ts";

/** Waits for a task, named by its receipt, to have this status. */
export const reaches = ({ client }, { task_id }, status) =>
  until(async () => (await client.task(task_id)).status === status, `the task to be ${status}`);

export const endOf = ({ client }, { task_id }) => client.task(task_id, { wait: "50s" });

/** Sends a task, and gives its receipt once it is waiting and its session has hibernated. */
export async function sendToSleep(world, session, input = null) {
  const receipt = await session.send(input);
  await reaches(world, receipt, "waiting");
  await until(async () => (await session.get()).status === "hibernated", "the session to hibernate");
  return receipt;
}

/** Kills these services or servers, and starts them again. */
export async function crash(...members) {
  await Promise.all(members.map(kill));
  await Promise.all(members.map((member) => member.restart()));
}

/** Kills every process of the fleet at once, and starts them again. */
export async function crashFleet({ fleet }) {
  const services = Object.values(fleet.services).flat();
  await Promise.all([...services, fleet.nats, fleet.redis].map(kill));
  await Promise.all([fleet.nats.restart(), fleet.redis.restart()]);
  await Promise.all(services.map((service) => service.restart()));
}
