import { useState } from 'preact/hooks';
import { useKey } from '../lib/keys.ts';
import { Dialog } from '../ui/dialog.tsx';
import { Icon } from '../ui/icon.tsx';

const KEYS = [
  ['Search', ['/']],
  ['Move through a list', ['↑', '↓', 'j', 'k']],
  ['Go to its start or end', ['Home', 'End']],
  ['Fold or unfold an object', ['←', '→']],
  ['Open', ['Enter']],
  ['Close', ['Esc']],
  ['Show these keys', ['?']],
] as const;

export function Shortcuts() {
  const [isOpen, setOpen] = useState(false);
  useKey('?', () => setOpen(true));
  return (
    <>
      <button type="button" class="button plain wide-only" aria-label="Keys" title="Keys" onClick={() => setOpen(true)}>
        <Icon name="keyboard" />
      </button>
      {isOpen && (
        <Dialog title="Keys" onClose={() => setOpen(false)}>
          <dl class="dialog-body shortcuts">
            {KEYS.map(([what, keys]) => (
              <div key={what}>
                <dt>{what}</dt>
                <dd>
                  {keys.map((key) => (
                    <kbd key={key}>{key}</kbd>
                  ))}
                </dd>
              </div>
            ))}
          </dl>
        </Dialog>
      )}
    </>
  );
}
