import type { ComponentChildren } from 'preact';
import { Icon, type IconName } from './icon.tsx';

/** Stands in for a view that has nothing to show. Its children say what to do. */
export function Empty({ icon, title, children }: { icon: IconName; title: string; children: ComponentChildren }) {
  return (
    <div class="empty">
      <span class="empty-icon">
        <Icon name={icon} />
      </span>
      <h2>{title}</h2>
      {children}
    </div>
  );
}
