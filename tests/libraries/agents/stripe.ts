import { defineAgent } from "dormouse-agents";
import Stripe from "stripe";
import { CITIES } from "./weather.ts";

export default defineAgent({
  name: "stripe",
  async onTask(_ctx, url: string) {
    const { hostname: host, port } = new URL(url);
    const stripe = new Stripe("unused", { host, port, protocol: "http", telemetry: false });
    const customers = await Promise.all(CITIES.map((name) => stripe.customers.create({ name })));
    return customers.map(({ description }) => description).join(", ");
  },
});
