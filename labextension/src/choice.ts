import { useState } from "preact/hooks";

/**
 * A choice that the host confirms a round trip later. Until it has, the user's latest wish is
 * shown, so that held arrow keys do not jump back.
 */
export function useChoice<Id extends string | null>(confirmed: Id, offered: { id: string }[]) {
  const [wish, setWish] = useState<string | null>(null);
  const waiting = wish !== null && wish !== confirmed && offered.some(({ id }) => id === wish);
  if (wish !== null && !waiting) setWish(null);
  return [waiting ? wish : confirmed, setWish] as const;
}
