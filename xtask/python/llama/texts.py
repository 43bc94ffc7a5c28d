"""Text in several scripts, to train small tokenizers on and to compare tokenizers by."""

TRAINING = """\
The weights of a model are kept in files, and the files are kept in a folder with the settings.
It's said that they'll read 1024 rows in 12.5 seconds; we've seen them read 2048.
Die Gewichte eines Modells liegen in Dateien, die größer sind als der Speicher.
Les poids d'un modèle sont rangés dans des fichiers, à côté de leurs réglages.
Веса модели хранятся в файлах, а файлы лежат в папке вместе с настройками.
Τα βάρη του μοντέλου βρίσκονται σε αρχεία.
模型的权重保存在文件里，文件和设置放在同一个文件夹里。
モデルの重みはファイルに保存されています。
모델의 가중치는 파일에 저장됩니다.
أوزان النموذج محفوظة في ملفات.
मॉडल के भार फ़ाइलों में रखे जाते हैं।
def read(rows):
    for row in rows:
        yield row[0] + 1
"""  # noqa: RUF001

SAMPLE = (
    TRAINING
    + """\
THEY'RE reading   1234567 settings,\tand I'd keep  the rest...

น้ำหนักของโมเดล 🦙🔥 משקלי המודל, Überprüfung; 未知の文字 и новые слова.
"""
)

CHAT_TEMPLATE = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}"
