import axios from "axios";
import { defineAgent } from "dormouse-agents";
import { CITIES } from "./weather.ts";

export default defineAgent({
  name: "axios",
  async onTask(_ctx, baseURL: string) {
    const api = axios.create({ baseURL, timeout: 50_000 });
    const [first, second] = CITIES;
    const responses = await Promise.all([
      api.get("/moved", { params: { city: first } }),
      api.post("/weather", { detailed: true }, { params: { city: second } }),
    ]);
    return responses.map(({ data }) => data).join(", ");
  },
});
