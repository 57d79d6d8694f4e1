import { z } from "zod";

export const QUESTION = "Weather?";
export const CITIES = ["Oslo", "Lima"];
export const description = "The weather in a city";
export const parameters = z.object({ city: z.string() });

export const weatherIn = async (url: string, city: string) => (await fetch(`${url}/weather?city=${city}`)).text();
