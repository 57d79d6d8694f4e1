/** The analyst imports the program as text. */
declare const source: string;
export default source;
