import axios from "axios";
import { defineAgent, OutcomeUnknownError } from "dormouse-agents";
import Stripe from "stripe";

function isUnknown(error: unknown): boolean {
  return error instanceof OutcomeUnknownError || (error instanceof Error && isUnknown(error.cause));
}

export default defineAgent({
  name: "retrying",
  async onTask(ctx, url: string) {
    const { hostname: host, port } = new URL(url);
    const stripe = new Stripe("unused", { host, port, protocol: "http", telemetry: false });
    const post = (path: string) => axios.post(url + path, {}, { onDownloadProgress: () => ctx.emit("begun") });
    const postTwice = (path: string) =>
      post(path).catch((first) => post(path).catch((second) => [first, second].map(isUnknown)));
    const paying = stripe.customers.create({});
    return Promise.all([postTwice("/held/silent"), postTwice("/held/begun"), paying.then(({ id }) => id)]);
  },
});
