import { connect, type Target } from "./connect.ts";
import { print } from "./terminal.ts";

export async function cancel(id: string, target: Target): Promise<void> {
  const { status } = await connect(target).cancel(id);
  print(status);
  if (status !== "cancelled") process.exitCode = 1;
}
