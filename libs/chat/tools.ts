import { Validator } from "@cfworker/json-schema";
import { toMilliseconds } from "../protocol/duration.ts";
import { describeIssues } from "../protocol/schema-issues.ts";
import { defineTool, type JsonSchema, type Tool, type ToolSchema } from "../sdk/chat.ts";
import { messageOf } from "./errors.ts";
import type { ChatHost } from "./host.ts";

export const TOOL_NAME = /^[\w-]{1,64}$/;

type Checker = Pick<ToolSchema<unknown>["~standard"], "validate">;

/** A tool that is ready to be offered and called. */
export interface OfferedTool {
  tool: Tool;
  /** Its entry in a request's `tools`. */
  declaration: object;
  /** Gives the arguments as the schema leaves them, or throws what is wrong with them. */
  check(args: unknown): Promise<unknown>;
}

const checkerOf = (schema: JsonSchema): Checker => ({
  validate(value) {
    // The validator writes on its schema, which may be frozen or part of the state.
    const { valid, errors } = new Validator(structuredClone(schema)).validate(value);
    if (valid) return { value };
    return { issues: errors.map((unit) => ({ message: unit.error, path: unit.instanceLocation.split("/").slice(1) })) };
  },
});

function schemaOf({ parameters = { type: "object", properties: {} } }: Tool): [JsonSchema, Checker] {
  const standard = parameters["~standard"];
  if (!standard) return [parameters as JsonSchema, checkerOf(parameters as JsonSchema)];
  if (!standard.jsonSchema) throw new Error("its schema cannot give a JSON Schema: use zod 4.2 or later, or write one");
  return [standard.jsonSchema.input({ target: "draft-07" }), standard];
}

function offer(name: string, tool: Tool): OfferedTool {
  if (!TOOL_NAME.test(name)) throw new Error("a tool's name is 1 to 64 letters, digits, - and _");
  if (typeof tool?.run !== "function") throw new Error("it has no function `run`");
  if (tool.approvalTimeout !== undefined) toMilliseconds(tool.approvalTimeout);
  const [{ $schema: _dialect, ...parameters }, checker] = schemaOf(tool);
  return {
    tool,
    declaration: { type: "function", function: { name, description: tool.description, parameters } },
    async check(args) {
      const result = await checker.validate(args);
      if (result.issues) throw new Error(`the arguments do not fit the schema: ${describeIssues(result, "arguments")}`);
      return result.value;
    },
  };
}

export function offerTools(tools: Record<string, Tool>): Map<string, OfferedTool> {
  const offered = new Map<string, OfferedTool>();
  for (const [name, tool] of Object.entries(tools)) {
    try {
      offered.set(name, offer(name, tool));
    } catch (error) {
      throw new TypeError(`ctx.chat cannot offer the tool ${JSON.stringify(name)}: ${messageOf(error)}`);
    }
  }
  return offered;
}

export const checkpointTool = (host: ChatHost): Tool =>
  defineTool<{ label: string }>({
    description:
      "Names the present point of this session, so that it can be forked from here or rewound to here later. " +
      "Use it after a milestone or before something risky, not routinely.",
    parameters: {
      type: "object",
      properties: { label: { type: "string", minLength: 1, maxLength: 64, description: "A short name for the point" } },
      required: ["label"],
    },
    run: ({ label }) => host.checkpoint(label),
  });
