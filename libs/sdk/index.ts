export type { Duration } from "../protocol/duration.ts";
export type { AgentDefinition, AgentLimits, Context, InputOf, Log, OutputOf, StateOf } from "./agent.ts";
export { defineAgent } from "./agent.ts";
export { OutcomeUnknownError } from "./outcome-unknown.ts";
