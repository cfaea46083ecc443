/** Opens groups and members while a running cell keeps the kernel from answering. */
import type { GroupView, MemberView, PanelView } from "./view";

/** What `spa_jupyter/views/widget.py` sends ahead. It is empty once the cell has ended. */
export interface ReserveParts {
  spare_groups: GroupView[] | null;
  spare_members: MemberView[] | null;
}

const WAITING = {
  text: "The kernel is busy. What you chose opens when the cell ends.",
  busy: false,
  failed: false,
};

/** Stands in for the kernel's answer to `select`, until that comes. */
export class Reserve {
  private wish: { group: string; member: string | null } | null = null;
  private shown: { group: GroupView; member: MemberView } | null = null;

  choose(group: string, member: string | null): void {
    this.wish = { group, member };
  }

  fill(view: PanelView & ReserveParts): PanelView {
    const { wish } = this;
    if (!wish) return view;
    const group = [view.group, ...(view.spare_groups ?? []), this.shown?.group].find(
      (candidate) => candidate?.id === wish.group,
    );
    const wanted = wish.member ?? group?.members[0]?.id;
    const answered = view.group?.id === wish.group && view.member?.id === wanted;
    const gone =
      !view.groups.some(({ id }) => id === wish.group) ||
      (group && !group.members.some(({ id }) => id === wanted));
    if (answered || gone) {
      this.wish = this.shown = null;
      return view;
    }
    const member = view.spare_members?.find(({ id }) => id === wanted);
    if (group && member) this.shown = { group, member };
    const waiting = view.run.status === "running" && !(group && member);
    return { ...view, ...this.shown, run: waiting ? { ...view.run, activity: WAITING } : view.run };
  }
}
