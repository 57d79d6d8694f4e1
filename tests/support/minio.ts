import { randomBytes } from "node:crypto";
import { resolve } from "node:path";
import { launchServer } from "../../libs/local/servers-launch.ts";
import { condaProgram, condaSkipReason } from "./conda.ts";

const MINIO = { title: "MinIO", program: "minio", package: "minio-server" };

export const minioSkipReason = () => condaSkipReason(MINIO);
export const fetchMinio = () => condaProgram(MINIO);

export async function startMinio(dir: string) {
  const accessKey = "dormouse";
  const secretKey = randomBytes(16).toString("hex");
  const { port, child } = await launchServer({
    name: "minio",
    program: {
      path: await fetchMinio(),
      env: { MINIO_ROOT_USER: accessKey, MINIO_ROOT_PASSWORD: secretKey, MINIO_BROWSER: "off", MINIO_UPDATE: "off" },
    },
    readyLine: /API: http/,
    configure: async (port) => [
      "server",
      ...["--address", `127.0.0.1:${port}`],
      ...["--certs-dir", resolve(dir, "certs")],
      resolve(dir, "data"),
    ],
  });
  return { url: `http://127.0.0.1:${port}`, accessKey, secretKey, stop: () => child.stop() };
}
