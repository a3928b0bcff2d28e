; Installs Deskhand for the current user. package.py passes the defines.
; User data is in %LOCALAPPDATA%\Deskhand, which this script never modifies.

Unicode true
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID lzma

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include WinMessages.nsh
!include WinVer.nsh
!include x64.nsh

!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\Deskhand"
!define UNINSTALLER "$INSTDIR\Uninstall Deskhand.exe"

Name "Deskhand"
OutFile "${OUTPUT}"
InstallDir "$LOCALAPPDATA\Programs\Deskhand"
InstallDirRegKey HKCU "${UNINSTALL_KEY}" InstallLocation
BrandingText "Deskhand ${VERSION}"

VIProductVersion "${VERSION_NUMBERS}"
VIAddVersionKey ProductName "Deskhand"
VIAddVersionKey FileDescription "Deskhand Setup"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey LegalCopyright "${COPYRIGHT}"

!ifdef SIGN
  !finalize '${SIGN} "%1"' = 0
  !uninstfinalize '${SIGN} "%1"' = 0
!endif

!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_WELCOMEPAGE_TEXT "Deskhand does tasks for you in a browser or on the desktop, while you watch.$\n$\nIt will be installed for you alone, so no administrator is needed. If you have it already, your settings and history are kept."
!define MUI_FINISHPAGE_RUN "$INSTDIR\deskhandw.exe"
!define MUI_FINISHPAGE_RUN_TEXT "Open Deskhand"
!define MUI_UNCONFIRMPAGE_TEXT_TOP "Deskhand will be removed. Your settings, history and routines are kept, in $LOCALAPPDATA\Deskhand."
!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; Detects a running PROGRAM by opening it for writing, which Windows denies while it runs.
!macro WaitUntilClosed PROGRAM
  ${DoWhile} ${FileExists} "$INSTDIR\${PROGRAM}"
    ClearErrors
    FileOpen $0 "$INSTDIR\${PROGRAM}" a
    ${IfNot} ${Errors}
      FileClose $0
      ${Break}
    ${EndIf}
    ${If} ${Cmd} `MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION "Deskhand is running. Choose Quit from its icon in the taskbar's corner, then Retry." /SD IDCANCEL IDCANCEL`
      Abort "Deskhand is still running, so nothing was changed."
    ${EndIf}
  ${Loop}
!macroend

!macro ChangePath ACTION
  ExecWait '"$INSTDIR\deskhandw.exe" -m installer.windows.search_path ${ACTION}'
  SendMessage ${HWND_BROADCAST} ${WM_SETTINGCHANGE} 0 "STR:Environment" /TIMEOUT=2000
!macroend

Function .onInit
  ${IfNot} ${RunningX64}
  ${OrIfNot} ${AtLeastWin10}
    MessageBox MB_OK|MB_ICONSTOP "Deskhand needs 64-bit Windows 10 or later." /SD IDOK
    Abort
  ${EndIf}
FunctionEnd

Section
  !insertmacro WaitUntilClosed deskhandw.exe
  !insertmacro WaitUntilClosed deskhand.exe
  ${If} ${FileExists} "$INSTDIR\deskhand.exe"
    RMDir /r "$INSTDIR\_internal" ; an older version's libraries must not mix with these
  ${EndIf}
  SetOutPath "$INSTDIR"
  File /r "${BUNDLE}\*"
  WriteUninstaller "${UNINSTALLER}"
  CreateShortcut "$SMPROGRAMS\Deskhand.lnk" "$INSTDIR\deskhandw.exe"
  !insertmacro ChangePath add

  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayName "Deskhand"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayIcon "$INSTDIR\deskhandw.exe"
  WriteRegStr HKCU "${UNINSTALL_KEY}" Publisher "${AUTHORS}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" InstallLocation "$INSTDIR"
  WriteRegStr HKCU "${UNINSTALL_KEY}" UninstallString '"${UNINSTALLER}"'
  WriteRegStr HKCU "${UNINSTALL_KEY}" QuietUninstallString '"${UNINSTALLER}" /S'
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoModify 1
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoRepair 1
  ${GetSize} "$INSTDIR" "/S=0K" $0 $1 $2
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" EstimatedSize $0
SectionEnd

Section Uninstall
  !insertmacro WaitUntilClosed deskhandw.exe
  !insertmacro WaitUntilClosed deskhand.exe
  !insertmacro ChangePath remove
  Delete "$SMPROGRAMS\Deskhand.lnk"
  DeleteRegValue HKCU "Software\Microsoft\Windows\CurrentVersion\Run" Deskhand
  DeleteRegKey HKCU "${UNINSTALL_KEY}"
  ; Delete only the installed files: a directory chosen with /D may contain others.
  RMDir /r "$INSTDIR\_internal"
  Delete "$INSTDIR\deskhand.exe"
  Delete "$INSTDIR\deskhandw.exe"
  Delete "${UNINSTALLER}"
  RMDir "$INSTDIR"
SectionEnd
