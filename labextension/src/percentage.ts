/** Reads "5" or "2.5%". Null unless it is from 0 to 100. */
export function percentage(text: string): number | null {
  const value = /^\s*(\d+\.?\d*|\.\d+)(e-\d+)?\s*%?\s*$/.test(text) && Number.parseFloat(text);
  return value !== false && value <= 100 ? value : null;
}
