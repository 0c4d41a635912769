import { Store, useStore } from '../lib/store.ts';
import { Icon } from './icon.tsx';

const latest = new Store<{ text: string } | undefined>(undefined);

/** Confirms, for a few seconds, something that went well. */
export function toast(text: string): void {
  const message = { text };
  latest.set(message);
  setTimeout(() => latest.value === message && latest.set(undefined), 5000);
}

export function Toasts() {
  const message = useStore(latest);
  return (
    <div class="toasts" role="status">
      {message && (
        <p>
          <Icon name="check" />
          {message.text}
        </p>
      )}
    </div>
  );
}
