/** Kills a service or server. The signal is sent before this returns; the promise says how the process ended. */
export async function kill({ child }) {
  child.kill("SIGKILL");
  return (await child.exited).signal;
}

/** A service's own counts, by way of the monitor. */
export async function countsOf(client, { child }) {
  const { services } = await client.status();
  return services.find(({ pid }) => pid === child.pid)?.counts ?? {};
}
