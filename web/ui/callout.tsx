import type { ComponentChildren } from 'preact';
import { Icon, type IconName } from './icon.tsx';
import type { Tone } from './status.tsx';

interface Props {
  tone: Tone;
  icon: IconName;
  role?: 'alert' | 'status';
  action?: ComponentChildren;
  children: ComponentChildren;
}

export function Callout({ tone, icon, role, action, children }: Props) {
  return (
    <div class={`callout ${tone}`} role={role}>
      <Icon name={icon} />
      <div class="callout-text">{children}</div>
      {action && <div class="actions">{action}</div>}
    </div>
  );
}
