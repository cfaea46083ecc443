import type { AnyModel } from "@anywidget/types";
import type { Ask } from "./host";

interface Reply {
  ticket: string;
  refusal?: string;
}

/** Asks by message, so that the answer is never part of the state that a notebook can save. */
export function questionsTo(model: Pick<AnyModel, "send" | "on" | "off">) {
  const waiting = new Map<string, (reply: Reply) => void>();
  const receive = (reply: Reply) => {
    waiting.get(reply.ticket)?.(reply);
    waiting.delete(reply.ticket);
  };
  const ask: Ask = (command, args) =>
    new Promise((resolve, reject) => {
      // Every view of the widget, in every page, hears every reply.
      const ticket = Math.random().toString(36);
      waiting.set(ticket, (reply) =>
        reply.refusal ? reject(new Error(reply.refusal)) : resolve(reply as never),
      );
      model.send({ command, arguments: args, ticket });
    });
  model.on("msg:custom", receive);
  return { ask, close: () => model.off("msg:custom", receive) };
}
