"""The other codes and names of each language that has a two-letter ISO 639 code."""

_TABLE = """
aa:aar,afar ab:abk,abkhazian ae:ave,avestan af:afr,afrikaans ak:aka,akan am:amh,amharic,አማርኛ
an:arg,aragonese ar:ara,arabic,العربية,عربي,arb as:asm,assamese av:ava,avaric ay:aym,aymara
az:aze,azerbaijani,azərbaycanca,azj,azeri ba:bak,bashkir be:bel,belarusian,беларуская
bg:bul,bulgarian,български bh:bih bi:bis,bislama bm:bam,bambara bn:ben,bengali,বাংলা,bangla
bo:bod,tib,tibetan br:bre,breton bs:bos,bosnian,bosanski ca:cat,catalan,valencian,català
ce:che,chechen ch:cha,chamorro co:cos,corsican cr:cre,cree cs:ces,cze,czech,čeština cu:chu
cv:chv,chuvash cy:cym,wel,welsh,cymraeg da:dan,danish,dansk
de:deu,ger,german,deutsch,allemand,alemán dv:div,divehi,dhivehi,maldivian dz:dzo,dzongkha ee:ewe
el:ell,gre,ελληνικά,greek en:eng,english,englisch,anglais,inglés,inglês,английский eo:epo,esperanto
es:spa,spanish,castilian,español,espanol,castellano,spanisch,espagnol et:est,estonian,eesti,ekk
eu:eus,baq,basque,euskara fa:fas,per,persian,فارسی,farsi,pes ff:ful,fulah fi:fin,finnish,suomi
fj:fij,fijian fo:fao,faroese fr:fra,fre,french,français,francais,französisch,francés fy:fry
ga:gle,irish,gaeilge gd:gla,gaelic gl:glg,galician,galego gn:grn,guarani gu:guj,gujarati,ગુજરાતી
gv:glv,manx ha:hau,hausa he:heb,hebrew,עברית,iw hi:hin,hindi,हिन्दी,हिंदी ho:hmo
hr:hrv,croatian,hrvatski ht:hat,haitian hu:hun,hungarian,magyar hy:hye,arm,armenian,հայերեն
hz:her,herero ia:ina id:ind,indonesian,in ie:ile,interlingue,occidental ig:ibo,igbo ii:iii,nuosu
ik:ipk,inupiaq io:ido is:isl,ice,icelandic,íslenska it:ita,italian,italiano,italienisch
iu:iku,inuktitut ja:jpn,japanese,日本語,jp jv:jav,javanese ka:kat,geo,georgian,ქართული kg:kon,kongo
ki:kik,kikuyu,gikuyu kj:kua,kuanyama,kwanyama kk:kaz,kazakh,қазақша kl:kal,kalaallisut,greenlandic
km:khm,ខ្មែរ,khmer kn:kan,kannada ko:kor,korean,한국어 kr:kau,kanuri ks:kas,kashmiri ku:kur,kurdish
kv:kom,komi kw:cor,cornish ky:kir,kirghiz,kyrgyz,кыргызча la:lat,latin
lb:ltz,luxembourgish,letzeburgesch lg:lug,ganda,luganda li:lim,limburgan,limburger,limburgish
ln:lin,lingala lo:lao lt:lit,lithuanian,lietuvių lu:lub lv:lav,latvian,latviešu,lvs mg:mlg,malagasy
mh:mah,marshallese mi:mri,mao,maori mk:mkd,mac,macedonian,македонски ml:mal,malayalam
mn:mon,mongolian,монгол,khk mr:mar,marathi,मराठी ms:msa,may,malay,melayu,zsm mt:mlt,maltese
my:mya,bur,burmese,မြန်မာ na:nau,nauru nb:nob,bokmål nd:nde ne:nep,nepali,नेपाली,npi ng:ndo,ndonga
nl:nld,dut,dutch,flemish,nederlands nn:nno,nynorsk no:nor,norwegian,norsk nr:nbl
nv:nav,navajo,navaho ny:nya,chichewa,chewa,nyanja oc:oci,provençal oj:oji,ojibwa om:orm,oromo,gaz
or:ori,oriya os:oss,ossetian,ossetic pa:pan,panjabi,punjabi,ਪੰਜਾਬੀ pi:pli,pali pl:pol,polish,polski
ps:pus,pushto,pashto,پښتو pt:por,portuguese,português,portugues qu:que,quechua rm:roh,romansh
rn:run,rundi,kirundi ro:ron,rum,romanian,moldavian,moldovan,română
ru:rus,russian,русский,russisch,russe rw:kin,kinyarwanda sa:san,sanskrit sc:srd,sardinian
sd:snd,sindhi se:sme sg:sag,sango si:sin,sinhala,sinhalese,සිංහල sk:slk,slo,slovak,slovenčina
sl:slv,slovenian,slovenščina,slovene sm:smo,samoan sn:sna,shona so:som,somali,soomaali
sq:sqi,alb,albanian,shqip sr:srp,serbian,српски,srpski ss:ssw,swati st:sot su:sun,sundanese
sv:swe,swedish,svenska sw:swa,swahili,kiswahili,swh ta:tam,tamil,தமிழ் te:tel,telugu,తెలుగు
tg:tgk,tajik th:tha,thai,ไทย ti:tir,tigrinya,ትግርኛ tk:tuk,turkmen tl:tgl,tagalog,fil,filipino
tn:tsn,tswana to:ton tr:tur,turkish,türkçe,türkisch ts:tso,tsonga tt:tat,tatar tw:twi
ty:tah,tahitian ug:uig,uighur,uyghur uk:ukr,ukrainian,українська ur:urd,urdu,اردو
uz:uzb,uzbek,oʻzbek,uzn ve:ven,venda vi:vie,vietnamese,tiếng_việt vo:vol,volapük wa:wln,walloon
wo:wol,wolof xh:xho,xhosa,isixhosa yi:yid,yiddish,ji yo:yor,yoruba,yorùbá za:zha,zhuang,chuang
zh:zho,chi,chinese,中文,汉语,漢語,简体中文,繁體中文,mandarin,cmn zu:zul,zulu,isizulu
"""

CODE_OF_NAME = {
    name.replace("_", " "): entry[:2] for entry in _TABLE.split() for name in entry[3:].split(",")
}
