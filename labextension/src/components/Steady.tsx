import { Component, type ComponentChildren } from "preact";

interface Props {
  /** All that the children are drawn from. */
  on: unknown[];
  children: ComponentChildren;
}

/** Spares a part of the panel from being drawn again at each step of a replay. */
export class Steady extends Component<Props> {
  override shouldComponentUpdate({ on }: Props) {
    return on.some((value, position) => value !== this.props.on[position]);
  }

  override render() {
    return this.props.children;
  }
}
