// Light or dark: the system's, unless the user has chosen.

export type Theme = 'system' | 'light' | 'dark';

const STORED = 'airlock.theme';
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

export function chosenTheme(): Theme {
  const stored = localStorage.getItem(STORED);
  return stored === 'light' || stored === 'dark' ? stored : 'system';
}

function apply() {
  const theme = chosenTheme();
  document.documentElement.dataset.theme =
    theme === 'system' ? (systemIsDark.matches ? 'dark' : 'light') : theme;
}

export function chooseTheme(theme: Theme) {
  localStorage.setItem(STORED, theme);
  apply();
}

export function followTheme() {
  systemIsDark.addEventListener('change', apply);
  apply();
}
