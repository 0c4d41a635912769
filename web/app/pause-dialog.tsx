import { useState } from 'preact/hooks';
import { call, Failure } from '../api/client.ts';
import { useOrder } from '../api/use-order.ts';
import { Problems } from '../domain/problems.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { toast } from '../ui/toasts.tsx';

export function PauseDialog({ id, name, onClose }: { id: string; name: string; onClose: () => void }) {
  const [reason, setReason] = useState('');
  const order = useOrder();
  const pause = async () => {
    const { answered, errors } = await call('POST /api/v1/apps/{id}/pause', {
      id,
      body: { reason: reason.trim() || undefined },
    });
    // Some clusters of a fleet have not been paused.
    if (errors?.length) throw new Failure(200, { errors });
    toast(answered ? `${name} is paused.` : `${name} is paused. Its sync has not answered yet.`);
    onClose();
  };
  return (
    <Dialog title={`Pause ${name}`} onClose={onClose}>
      <form
        class="dialog-body stack"
        onSubmit={(event) => {
          event.preventDefault();
          order.send(pause);
        }}
      >
        <p class="muted">Until it is resumed, its sync deploys nothing and repairs no drift.</p>
        <label>
          Reason
          <input
            autofocus
            maxLength={500}
            placeholder="Shown to everyone who opens this app"
            value={reason}
            onInput={(event) => setReason(event.currentTarget.value)}
          />
        </label>
        <Problems errors={order.failure?.problems} />
        <div class="actions">
          <button type="button" class="button" onClick={onClose}>
            Cancel
          </button>
          <button type="submit" class="button primary" aria-busy={order.isBusy}>
            {order.isBusy ? 'Pausing…' : 'Pause'}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
