import { createContext } from "preact";

/** Each command that a kernel takes, with its arguments. */
export interface Commands {
  find_all: { side_effects: boolean };
  locate: { checkpoint: string };
  fetch: { checkpoint: string };
  stop: Record<string, never>;
}

export type Send = <Name extends keyof Commands>(name: Name, args: Commands[Name]) => void;

/** Asks the host for a view of another group or member. Null stands for the group's first. */
export type Select = (group: string, checkpoint: string | null) => void;

export interface Kernel {
  send: Send;
  /** Whether a command is running; only Stop is taken meanwhile. */
  busy: boolean;
}

/** Null in a host that has no kernel: the panel then offers no commands. */
export const KernelContext = createContext<Kernel | null>(null);
