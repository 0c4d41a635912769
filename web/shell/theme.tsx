import { useState } from 'preact/hooks';
import { Icon } from '../ui/icon.tsx';

const NEXT = { system: 'light', light: 'dark', dark: 'system' } as const;
type Theme = keyof typeof NEXT;

/** A browser may refuse storage. The choice then lasts as long as the page. */
function stored(theme?: Theme): string | null {
  try {
    if (theme) localStorage.setItem('theme', theme);
    return localStorage.getItem('theme');
  } catch {
    return null;
  }
}

export function restoreTheme(): void {
  document.documentElement.dataset.theme = stored() ?? 'system';
}

export function ThemeButton() {
  const { dataset } = document.documentElement;
  const [theme, setTheme] = useState<Theme>(
    dataset.theme === 'light' || dataset.theme === 'dark' ? dataset.theme : 'system',
  );
  const label = `Theme: ${theme}. Switch to ${NEXT[theme]}`;
  const change = () => {
    dataset.theme = NEXT[theme];
    stored(NEXT[theme]);
    setTheme(NEXT[theme]);
  };
  return (
    <button type="button" class="button plain" aria-label={label} title={label} onClick={change}>
      <Icon name="theme" />
    </button>
  );
}
